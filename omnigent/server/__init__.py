"""Starting and hosting the server process, its data folder, and backups."""
