"""Compiled loops. Each is serial and releases the GIL; `rankfill.threads` spreads them."""
