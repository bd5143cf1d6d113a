class InstallError(ImportError):
    __module__ = "runtime"
