package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/granary/granary/gateway"
)

const gatewayNote = "The baseline is a net/http handler that decodes with encoding/json, locks a counter and encodes the result. " +
	"Both get the same requests from the same client."

var gatewayRows = []*row{
	{
		name: "gateway-small", callers: 64, grains: 1000, hosts: otherProcess, overHTTP: true, method: echo, payload: 32,
		metric: callRate, target: target{factor: 0.8, of: baseline}, note: gatewayNote,
	},
	{
		name: "gateway-large", callers: 64, grains: 1000, hosts: otherProcess, overHTTP: true, method: sum,
		metric: callRate, target: target{factor: 0.8, of: baseline}, note: "`gateway-small` with a body of 1,000 structs.",
	},
}

// The bodies of the methods echo and sum.
type (
	echoBody struct {
		Payload []byte `json:"payload"`
	}
	sumBody struct {
		Items []item `json:"items"`
	}
)

func startGateway(s setup) (*node, error) {
	if !s.serving {
		return dialHTTP(s)
	}
	silo, _, err := startSilo(s)
	if err != nil {
		return nil, err
	}
	h, err := gateway.New(silo, gateway.Config{Grains: []gateway.Exposed{gateway.Expose[service]()}, Authorize: gateway.LocalOnly})
	if err != nil {
		return nil, err
	}
	return serveHTTP(h)
}

func startBareHTTP(s setup) (*node, error) {
	if !s.serving {
		return dialHTTP(s)
	}
	grains, mux := newBareGrains(s.keys()), http.NewServeMux()
	mux.Handle("POST /service/{key}/Echo", bareHandler(grains, func(body echoBody) []byte { return body.Payload }))
	mux.Handle("POST /service/{key}/Sum", bareHandler(grains, func(body sumBody) (total int64) {
		for _, it := range body.Items {
			total += int64(it.Number)
		}
		return total
	}))
	return serveHTTP(mux)
}

func bareHandler[In, Out any](grains *bareGrains, method func(In) Out) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in In
		if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		g := grains.get(r.PathValue("key"))
		g.turn.Lock()
		g.count()
		out := method(in)
		g.turn.Unlock()
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(out) // the caller checks its reply
	}
}

func serveHTTP(h http.Handler) (*node, error) {
	listener, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return nil, err
	}
	go func() { _ = http.Serve(listener, h) }() // until the process ends
	return &node{address: listener.Addr().String()}, nil
}

// dialHTTP encodes the large body once, so that the figure is mostly the server's.
func dialHTTP(s setup) (*node, error) {
	items := newItems()
	for len(items) < 1000 {
		items = append(items, item{Name: key(len(items))})
	}
	large, err := json.Marshal(sumBody{items})
	if err != nil {
		return nil, err
	}
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: s.callers}}
	var base string
	meet := func(address string) error {
		base = "http://" + address + "/service/"
		return nil
	}
	call := func(ctx context.Context, from *caller, key string) (got reply, err error) {
		if s.method == sum {
			err = postJSON(ctx, client, base+key+"/Sum", large, &got.number)
			return got, err
		}
		small, err := json.Marshal(echoBody{from.payload})
		if err == nil {
			err = postJSON(ctx, client, base+key+"/Echo", small, &got.payload)
		}
		return got, err
	}
	return &node{call: call, meet: meet}, nil
}

func postJSON(ctx context.Context, client *http.Client, url string, body []byte, result any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", response.Status, text)
	}
	return json.Unmarshal(text, result)
}
