"""Makes a cell at home in the user's project: its Python environment, its programs, git, modules and databases.

`src/grants/files/project` says what the project has. The host does the guarding, and all of this is a courtesy.
"""
