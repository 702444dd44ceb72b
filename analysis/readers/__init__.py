"""From run folders and other tools' files to results."""
