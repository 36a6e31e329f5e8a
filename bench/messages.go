package main

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/typepb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// The peers speak Protocol Buffers. Well-known types serve as their messages,
// so that nothing needs protoc: a typepb.Enum has the shape of a list of items.

// blankRequest returns a message into which a request for m can be decoded.
func blankRequest(m method) proto.Message {
	switch m {
	case sum:
		return new(typepb.Enum)
	case echo:
		return new(wrapperspb.BytesValue)
	default:
		return new(emptypb.Empty)
	}
}

// oneWayRequest is counted, and gets no answer.
var oneWayRequest = wrapperspb.Bool(true)

// answer performs a request, and returns nil if there is nothing to send back.
func (c *counter) answer(message any) proto.Message {
	switch request := message.(type) {
	case *emptypb.Empty:
		return wrapperspb.Int64(c.count())
	case *wrapperspb.BoolValue: // oneWayRequest
		c.count()
	case *typepb.Enum:
		c.count()
		var total int64
		for _, it := range request.Enumvalue {
			total += int64(it.Number)
		}
		return wrapperspb.Int64(total)
	case *wrapperspb.BytesValue:
		c.count()
		return wrapperspb.Bytes(request.Value)
	}
	return nil
}

// protoCall makes calls of method m through a peer's way to send a request.
func protoCall(m method, send func(ctx context.Context, key string, request proto.Message) (any, error)) callFunc {
	items := new(typepb.Enum)
	for _, it := range newItems() {
		items.Enumvalue = append(items.Enumvalue, &typepb.EnumValue{Name: it.Name, Number: it.Number})
	}
	return func(ctx context.Context, from *caller, key string) (reply, error) {
		var request proto.Message
		switch m {
		case sum:
			request = items
		case echo:
			request = wrapperspb.Bytes(from.payload)
		default:
			request = new(emptypb.Empty)
		}
		response, err := send(ctx, key, request)
		if err != nil {
			return reply{}, err
		}
		switch response := response.(type) {
		case *wrapperspb.Int64Value:
			return reply{number: response.Value}, nil
		case *wrapperspb.BytesValue:
			return reply{payload: response.Value}, nil
		default:
			return reply{}, fmt.Errorf("unexpected response %T: %[1]v", response)
		}
	}
}
