"""Price selection, the blend, stakes, advice, the ledger, the record and the user's bets."""
