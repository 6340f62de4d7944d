"""The peers. Each module runs in its own environment, where Sayso is not installed."""
