package keyspace

import "errors"

// Importing is an area of the data table with one record, at its prefix, from when
// an import begins until it has ended.
const Importing Area = 'p'

// ErrImporting is why a cluster with that record cannot be used.
var ErrImporting = errors.New("an import into the cluster is under way, or was interrupted; let it end, or run granary import again")
