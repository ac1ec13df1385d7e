"""A trained run put to use: predictions, and what lies behind them."""
