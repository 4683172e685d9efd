"""Tables of text or of numbers: delimited, JSON, Parquet, Excel, and from Python."""
