package gateway_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/granary/granary/gateway"
)

// checker validates h's document, and returns a function that posts and holds the
// response to it. The document must also agree on whether the request is valid.
func checker(t *testing.T, h http.Handler) func(path, body string) answer {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/openapi.json", nil))
	doc := must(openapi3.NewLoader().LoadFromData(w.Body.Bytes()))
	if err := doc.Validate(t.Context()); err != nil {
		t.Fatal(err)
	}
	options := &openapi3filter.Options{IncludeResponseStatus: true, AuthenticationFunc: openapi3filter.NoopAuthenticationFunc}
	return func(path, body string) answer {
		t.Helper()
		got, parts := post(h, path, body), strings.Split(path, "/")
		item := doc.Paths.Value("/" + parts[1] + "/{key}/" + parts[3])
		request := &openapi3filter.RequestValidationInput{
			Request: httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)), PathParams: map[string]string{"key": parts[2]},
			Route: &routers.Route{Spec: doc, PathItem: item, Method: http.MethodPost, Operation: item.Post}, Options: options,
		}
		request.Request.Header.Set("Content-Type", "application/json")
		if err := openapi3filter.ValidateRequest(t.Context(), request); (err != nil) != (got.status == http.StatusBadRequest) {
			t.Errorf("%s %s: got %d, but the document says: %v", path, body, got.status, err)
		}
		if err := openapi3filter.ValidateResponse(t.Context(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: request, Status: got.status, Header: got.header, Body: io.NopCloser(strings.NewReader(got.body)), Options: options,
		}); err != nil {
			t.Errorf("%s %s: %v", path, body, err)
		}
		return got
	}
}

func TestDocumentAgreesWithTheGateway(t *testing.T) {
	check := checker(t, must(gateway.New(startSilo(t), everything())))
	for _, tc := range []struct {
		status     int
		path, body string
	}{
		{200, "/Probe/k/Echo", `{"value":{"flag":true,"small":-128,"signed":1,"unsigned":2,"quoted":"3","float":0.5,"complex":"1+2i",
			"text":"a","bytes":"AP8=","digest":"AQI=","pair":[1,2],"time":"2030-01-31T09:30:00Z","wait":"1s","url":"/a","address":"::1",
			"id":"00112233-4455-6677-8899-aabbccddeeff","big":5,"raw":[{}],"ref":"a","numbered":null,"shared":[1],"byName":{"a":null,"b":1},
			"byNumber":{"1":true},"byPoint":[[{"X":1},"a"]],"children":[{"children":null}],"X":1}}`},
		{200, "/Probe/k/Rename", `{"user":{"Name":"Ada","Boss":{"Boss":null}}}`},
		{200, "/Probe/k/Numbers", `{"finite":true}`},
		{200, "/Probe/k/Sum", `{"start":1,"factor":null,"more":[1]}`},
		{200, "/Numbered/7/Identify", ``},
		{400, "/Numbered/seven/Identify", ``},
		{400, "/Probe/k/Sum", ``},
		{400, "/Probe/k/Sum", `{"more":[]}`},
		{400, "/Probe/k/Sum", `{"start":null}`},
		{400, "/Probe/k/Rename", `{"user":{"Password":"x"}}`},
		{400, "/Probe/k/Echo", `{"value":{"small":128}}`},
		{400, "/Probe/k/Echo", `{"value":{"pair":[1]}}`},
		{400, "/Probe/k/Echo", `{"value":{"children":[{"wait":1}]}}`},
	} {
		if got := check(tc.path, tc.body); got.status != tc.status {
			t.Errorf("%s %s: got %d %s, want %d", tc.path, tc.body, got.status, got.body, tc.status)
		}
	}
}
