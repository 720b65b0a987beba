"""Methods compared on splits of one labelled table, over seeds."""
