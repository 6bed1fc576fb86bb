"""The formats that outlive a release: the ledger, the history and a snapshot's parts."""
