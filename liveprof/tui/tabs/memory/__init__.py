"""The Memory tab: the account, its history, the owners and the peak."""
