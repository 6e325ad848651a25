"""What follows from the values that `record --values` took."""
