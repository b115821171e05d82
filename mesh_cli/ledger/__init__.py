"""The durable ledger. Statements are in `sql`, the engine in `sqlite`, and the rest suits any engine."""
