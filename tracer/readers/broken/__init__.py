"""Lines that were torn, wrapped or cut on their way. What is certain is rejoined, and the rest is marked."""
