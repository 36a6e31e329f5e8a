package main

import (
	"context"
	"log"
	"net"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

var grpcUnary = &contender{
	name:  "grpc",
	note:  "Unary calls on one connection. There are no actors, and requests carry no key: the server takes its counters in rotation.",
	runs:  func(r *row) bool { return r.hosts == otherProcess && !r.fresh && r.method != write },
	start: startGRPC,
}

const (
	grpcService = "bench.Service"
	grpcMethod  = "Call"
	// maxMessage lifts gRPC's limit of 4 MiB, for Proto.Actor too.
	maxMessage = 1 << 30
)

func startGRPC(s setup) (*node, error) {
	if s.serving {
		return serveGRPC(s)
	}
	var conn *grpc.ClientConn
	meet := func(address string) (err error) {
		conn, err = grpc.NewClient("passthrough:///"+address,
			grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessage)))
		return err
	}
	call := protoCall(s.method, func(ctx context.Context, _ string, request proto.Message) (any, error) {
		var response proto.Message
		if s.method == echo {
			response = new(wrapperspb.BytesValue)
		} else {
			response = new(wrapperspb.Int64Value)
		}
		return response, conn.Invoke(ctx, "/"+grpcService+"/"+grpcMethod, request, response, grpc.StaticMethod())
	})
	return &node{call: call, meet: meet}, nil
}

func serveGRPC(s setup) (*node, error) {
	listener, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return nil, err
	}
	keys := s.keys()
	grains := newBareGrains(keys)
	var served atomic.Uint64
	handle := func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		request := blankRequest(s.method)
		if err := decode(request); err != nil {
			return nil, err
		}
		g := grains.get(keys[served.Add(1)%uint64(len(keys))])
		g.turn.Lock()
		defer g.turn.Unlock()
		return g.answer(request), nil
	}
	server := grpc.NewServer(grpc.MaxRecvMsgSize(maxMessage))
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: grpcService,
		Methods:     []grpc.MethodDesc{{MethodName: grpcMethod, Handler: handle}},
	}, nil)
	go func() { log.Fatal(server.Serve(listener)) }()
	return &node{address: listener.Addr().String()}, nil
}
