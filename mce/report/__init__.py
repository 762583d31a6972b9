"""Results as terminal text, files, figures and W&B runs. Reports read only the store."""
