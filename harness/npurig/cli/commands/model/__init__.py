"""Work with offline models (.om files)."""
