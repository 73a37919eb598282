# The default: one file in the campaign's folder. Campaigns that name the same absolute path
# share a store, and reuse each other's calculations.
type: sqlite
path: store.sqlite
