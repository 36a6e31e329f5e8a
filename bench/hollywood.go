package main

import (
	"context"
	"log/slog"
	"net"

	"github.com/anthdm/hollywood/actor"
	"github.com/anthdm/hollywood/remote"
	"google.golang.org/protobuf/proto"

	_ "github.com/granary/granary/bench/internal/protonames" // Proto.Actor registers the same names
)

var hollywood = &contender{
	name: "hollywood",
	note: "Plain actors, called through PIDs that the caller keeps. It makes at most 10,000, since each has an inbox of 1,024 slots. " +
		"Its requests have random 31-bit ids, and a clash loses a reply, so a failed measurement is repeated up to twice.",
	runs:      func(r *row) bool { return r.method != write && r.hosts != bothProcesses && !r.pool },
	start:     startHollywood,
	ownTimers: true,
	maxGrains: 10_000,
	retries:   2,
}

const hollywoodKind = "service"

type hollywoodActor struct{ counter }

func newHollywoodActor() actor.Receiver {
	a := new(hollywoodActor)
	a.enlist()
	return a
}

func (a *hollywoodActor) Receive(ctx *actor.Context) {
	if response := a.answer(ctx.Message()); response != nil {
		ctx.Respond(response)
	}
}

func startHollywood(s setup) (*node, error) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	config := actor.NewEngineConfig()
	if s.hosts != sameProcess {
		address, err := freeAddress()
		if err != nil {
			return nil, err
		}
		config = config.WithRemote(remote.New(address, remote.NewConfig()))
	}
	engine, err := actor.NewEngine(config)
	if err != nil {
		return nil, err
	}
	spawn := func(key string) *actor.PID { return engine.Spawn(newHollywoodActor, hollywoodKind, actor.WithID(key)) }
	n, pids := &node{address: engine.Address()}, make(map[string]*actor.PID)
	if s.hosting() {
		for _, key := range s.keys() {
			pids[key] = spawn(key)
		}
	} else {
		n.meet = func(address string) error {
			for _, key := range s.keys() {
				pids[key] = actor.NewPID(address, hollywoodKind+"/"+key)
			}
			return nil
		}
	}
	n.call = protoCall(s.method, func(_ context.Context, key string, request proto.Message) (any, error) {
		pid := pids[key]
		if s.fresh {
			pid = spawn(key)
		}
		return engine.Request(pid, request, requestTimeout).Result()
	})
	return n, nil
}

// freeAddress is needed because Hollywood advertises port 0 if it is given that.
func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}
