package main

import (
	"context"
	"log/slog"
	"runtime"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"github.com/asynkron/protoactor-go/router"
	"google.golang.org/protobuf/proto"
)

var protoPlain = &contender{
	name:      "proto-plain",
	note:      "Proto.Actor's plain actors, spawned by hand and called through PIDs that the caller keeps.",
	runs:      func(r *row) bool { return r.method != write && r.hosts != bothProcesses },
	start:     startProtoPlain,
	ownTimers: true,
}

type plainActor struct{ counter }

func newPlainActor() actor.Actor {
	a := new(plainActor)
	a.enlist()
	return a
}

func (a *plainActor) Receive(ctx actor.Context) {
	if response := a.answer(ctx.Message()); response != nil {
		ctx.Respond(response)
	}
}

func newActorSystem() *actor.ActorSystem {
	return actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
		return slog.New(slog.DiscardHandler)
	}))
}

func startProtoPlain(s setup) (*node, error) {
	system := newActorSystem()
	if s.hosts != sameProcess {
		remote.NewRemote(system, remote.Configure(loopback, 0)).Start()
	}
	props := actor.PropsFromProducer(newPlainActor)
	if s.pool {
		props = router.NewRoundRobinPool(runtime.GOMAXPROCS(0), actor.WithProducer(newPlainActor))
	}
	n, pids := &node{address: system.Address()}, make(map[string]*actor.PID)
	if s.hosting() {
		for _, key := range s.keys() {
			pid, err := system.Root.SpawnNamed(props, key)
			if err != nil {
				return nil, err
			}
			pids[key] = pid
		}
	} else {
		n.meet = func(address string) error {
			for _, key := range s.keys() {
				pids[key] = actor.NewPID(address, key)
			}
			return nil
		}
	}
	n.call = protoCall(s.method, func(_ context.Context, key string, request proto.Message) (_ any, err error) {
		pid := pids[key]
		if s.fresh {
			if pid, err = system.Root.SpawnNamed(props, key); err != nil {
				return nil, err
			}
		}
		for range s.batch - 1 {
			system.Root.Send(pid, oneWayRequest)
		}
		return system.Root.RequestFuture(pid, request, requestTimeout).Result()
	})
	return n, nil
}
