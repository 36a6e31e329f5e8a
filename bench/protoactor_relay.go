package main

import (
	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/cluster"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const relayKind = "relay"

// A virtualRelay does for Proto.Actor what a relay does for Granary.
type virtualRelay struct{ fan []string }

func (r virtualRelay) receive(ctx actor.Context) {
	key, ok := ctx.Message().(*wrapperspb.StringValue)
	if !ok {
		return
	}
	var (
		c        = cluster.GetCluster(ctx.ActorSystem())
		response any
		err      error
	)
	switch {
	case len(r.fan) > 0:
		response, err = r.fanOut(c)
	case cluster.GetClusterIdentity(ctx).Identity == key.Value:
		response, err = c.Request(key.Value+secondRelay, relayKind, key)
	default:
		response, err = c.Request(key.Value, virtualKind, &cluster.GrainRequest{MethodIndex: int32(count)})
	}
	if err != nil {
		response = cluster.FromError(err)
	}
	ctx.Respond(response)
}

func (r virtualRelay) fanOut(c *cluster.Cluster) (answered *wrapperspb.Int64Value, err error) {
	futures := make([]*actor.Future, len(r.fan))
	for i, key := range r.fan {
		if futures[i], err = c.RequestFuture(key, virtualKind, &cluster.GrainRequest{MethodIndex: int32(count)}); err != nil {
			return nil, err
		}
	}
	answered = wrapperspb.Int64(0)
	for _, future := range futures {
		response, err := future.Result()
		if err != nil {
			return nil, err
		}
		if n, ok := response.(*wrapperspb.Int64Value); ok {
			answered.Value += min(n.Value, 1)
		}
	}
	return answered, nil
}
