//go:build !linux

package main

import "time"

// An alarmClock is only as exact as Go's timers here; the report gives the pacer's lag.
type alarmClock struct{}

func newAlarmClock() (*alarmClock, error) { return new(alarmClock), nil }

func (*alarmClock) sleep(d time.Duration) error {
	time.Sleep(d)
	return nil
}

func (*alarmClock) Close() error { return nil }
