"""From upstream's files to prepared sets. A task is a record plus a reader."""
