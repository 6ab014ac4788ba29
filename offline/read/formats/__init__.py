"""Opens text, JSON, Parquet and workbooks as tables that DuckDB can scan."""
