package main

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// An alarmClock sleeps on a timerfd through the network poller. An idle Go process
// rounds its own timers up to a millisecond, spinning would take one of two cores,
// and nanosleep would keep a processor from the calls that were just released.
type alarmClock struct {
	*os.File
	fd int
}

func newAlarmClock() (*alarmClock, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	return &alarmClock{os.NewFile(uintptr(fd), "timerfd"), fd}, nil
}

func (c *alarmClock) sleep(d time.Duration) error {
	if err := unix.TimerfdSettime(c.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil); err != nil {
		return os.NewSyscallError("timerfd_settime", err)
	}
	var expiries [8]byte
	return errorOf(c.Read(expiries[:]))
}
