package sqlite

import "golang.org/x/sys/windows"

func lockFile(fd uintptr) error    { return lockFirstByte(fd, 0) }
func tryLockFile(fd uintptr) error { return lockFirstByte(fd, windows.LOCKFILE_FAIL_IMMEDIATELY) }

func lockFirstByte(fd uintptr, flags uint32) error {
	return windows.LockFileEx(windows.Handle(fd), windows.LOCKFILE_EXCLUSIVE_LOCK|flags, 0, 1, 0, new(windows.Overlapped))
}

func unlockFile(fd uintptr) error {
	return windows.UnlockFileEx(windows.Handle(fd), 0, 1, 0, new(windows.Overlapped))
}
