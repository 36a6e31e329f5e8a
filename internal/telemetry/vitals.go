package telemetry

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/metric"
)

// Vitals are the figures of a silo that an operator alerts on.
type Vitals struct {
	Cluster, Address                   string
	Activations, WaitingCalls, Members int
	Deadlocks, DroppedCalls, Evictions int64
	LeaseHeld                          bool
}

// Observe reports what read returns whenever metrics are collected, until stop is
// called. If t is nil it does nothing.
func (t *Telemetry) Observe(read func() Vitals) (stop func() error, _ error) {
	if t == nil {
		return func() error { return nil }, nil
	}
	var instruments []metric.Observable
	var failures []error
	keep := func(instrument metric.Int64Observable, err error) metric.Int64Observable {
		instruments, failures = append(instruments, instrument), append(failures, err)
		return instrument
	}
	level := func(name, unit, description string) metric.Int64Observable {
		return keep(t.meter.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(description)))
	}
	total := func(name, unit, description string) metric.Int64Observable {
		return keep(t.meter.Int64ObservableCounter(name, metric.WithUnit(unit), metric.WithDescription(description)))
	}
	gauge := func(name, unit, description string) metric.Int64Observable {
		return keep(t.meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description)))
	}
	var (
		activations = level("granary.silo.activations", "{activation}", "Activations on the silo.")
		waiting     = level("granary.silo.waiting_calls", "{call}", "Calls in line for the silo's grains.")
		deadlocks   = total("granary.silo.deadlocks", "{call}", "Calls that were failed to break a deadlock.")
		dropped     = total("granary.silo.dropped_calls", "{call}", "One-way calls that were accepted and never ran.")
		evictions   = total("granary.silo.evictions", "{eviction}", "Times that the silo was evicted from its cluster.")
		members     = gauge("granary.silo.members", "{silo}", "Silos in this silo's view of the cluster.")
		lease       = gauge("granary.silo.lease_held", "{lease}", "1 while the silo may run grains, and 0 while its calls stall.")
	)
	if err := errors.Join(failures...); err != nil {
		return nil, err
	}
	registration, err := t.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		v, held := read(), int64(0)
		if v.LeaseHeld {
			held = 1
		}
		// The address tells apart the silos of one process. Unlike the ID, it outlasts a rejoin.
		silo := metric.WithAttributes(clusterKey.String(v.Cluster), siloAddressKey.String(v.Address))
		o.ObserveInt64(activations, int64(v.Activations), silo)
		o.ObserveInt64(waiting, int64(v.WaitingCalls), silo)
		o.ObserveInt64(deadlocks, v.Deadlocks, silo)
		o.ObserveInt64(dropped, v.DroppedCalls, silo)
		o.ObserveInt64(evictions, v.Evictions, silo)
		o.ObserveInt64(members, int64(v.Members), silo)
		o.ObserveInt64(lease, held, silo)
		return nil
	}, instruments...)
	if err != nil {
		return nil, err
	}
	return registration.Unregister, nil
}
