package main

import (
	"context"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/cluster"
	"github.com/asynkron/protoactor-go/cluster/identitylookup/disthash"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

var protoVirtual = &contender{
	name: "proto-virtual",
	note: "Proto.Actor's virtual actors, the closest peer: hashed placement, requests as its generated clients send them, " +
		"and a fixed list of members in place of a membership service.",
	runs:      func(r *row) bool { return r.method != write && !r.pool },
	start:     startProtoVirtual,
	ownTimers: true,
}

const virtualKind = "service"

// A virtualActor unpacks requests as the actors of protoc-gen-go-grain do.
type virtualActor struct{ counter }

func newVirtualActor() actor.Actor {
	a := new(virtualActor)
	a.enlist()
	return a
}

func (a *virtualActor) Receive(ctx actor.Context) {
	envelope, ok := ctx.Message().(*cluster.GrainRequest)
	if !ok {
		return
	}
	request := blankRequest(method(envelope.MethodIndex))
	if err := proto.Unmarshal(envelope.MessageData, request); err != nil {
		ctx.Respond(cluster.FromError(err))
		return
	}
	ctx.Respond(a.answer(request))
}

// fixedMembers is a cluster provider that leaves the topology to its owner. The
// providers in the library need an outside service, listen on every interface
// or work within one process, and none is on the path of a call.
type fixedMembers struct{ started chan struct{} }

func (p fixedMembers) StartMember(*cluster.Cluster) error   { close(p.started); return nil }
func (p fixedMembers) StartClient(c *cluster.Cluster) error { return p.StartMember(c) }
func (fixedMembers) Shutdown(bool) error                    { return nil }

func startProtoVirtual(s setup) (*node, error) {
	var options []cluster.ConfigOption
	if s.hosting() {
		options = append(options, cluster.WithKinds(cluster.NewKind(virtualKind, actor.PropsFromProducer(newVirtualActor))))
	}
	if s.relayed() {
		relay := virtualRelay{fan: s.fanKeys()}
		options = append(options, cluster.WithKinds(cluster.NewKind(relayKind, actor.PropsFromFunc(relay.receive))))
	}
	network := remote.Configure(loopback, 0, remote.WithServerOptions(grpc.MaxRecvMsgSize(maxMessage)))
	system, provider := newActorSystem(), fixedMembers{started: make(chan struct{})}
	c := cluster.New(system, cluster.Configure("bench", provider, disthash.New(), network, options...))
	go c.StartMember() // all that it does after starting the provider is sleep for a second
	<-provider.started

	host, port, err := system.GetHostPort()
	if err != nil {
		return nil, err
	}
	self := &cluster.Member{Id: system.ID, Host: host, Port: int32(port), Kinds: c.GetClusterKinds()}
	address, err := protojson.Marshal(self)
	if err != nil {
		return nil, err
	}
	if s.hosts == sameProcess {
		c.MemberList.UpdateClusterTopology(cluster.Members{self})
	}
	meet := func(address string) error {
		other := new(cluster.Member)
		if err := protojson.Unmarshal([]byte(address), other); err != nil {
			return err
		}
		c.MemberList.UpdateClusterTopology(cluster.Members{self, other})
		return nil
	}
	call := protoCall(s.method, func(ctx context.Context, key string, request proto.Message) (any, error) {
		if s.relayed() {
			return c.Request(key, relayKind, wrapperspb.String(key))
		}
		data, err := proto.Marshal(request)
		if err != nil {
			return nil, err
		}
		envelope := &cluster.GrainRequest{MethodIndex: int32(s.method), MessageData: data}
		if deadline, ok := ctx.Deadline(); ok {
			return c.Request(key, virtualKind, envelope, cluster.WithTimeout(time.Until(deadline)), cluster.WithRetryCount(1))
		}
		return c.Request(key, virtualKind, envelope)
	})
	return &node{call: call, meet: meet, address: string(address)}, nil
}
