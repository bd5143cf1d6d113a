"""IPython's magics and `!` commands.

`commands.py` has the few that must start fast or reach the host. The rest are IPython's own: see `ipython.py`.
"""
