"""check, map and bench as functions that return data; their printers; the command line."""
