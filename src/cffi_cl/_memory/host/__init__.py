"""The host's side: arrays, dtypes, values and pictures."""
