"""What every backend must do, and what the CANN backend assumes of a card. It runs only when it is named."""
