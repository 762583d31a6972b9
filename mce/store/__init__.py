"""The store: its layout and records. Only `upgrade` knows older formats."""
