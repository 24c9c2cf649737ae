"""Files and frames, read as tables of text; and tables written out."""
