"""The saved model: its files, and how it is loaded, predicts and is exported."""
