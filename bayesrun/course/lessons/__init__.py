"""One script per lesson. Each can be copied and run on its own."""
