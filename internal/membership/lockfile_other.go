//go:build !unix

package membership

import "io/fs"

// private relies on the temporary folder being the user's own, as on Windows.
func private(fs.FileInfo) bool { return true }

func inode(fs.FileInfo) uint64 { return 0 }
