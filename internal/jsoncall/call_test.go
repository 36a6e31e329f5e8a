package jsoncall_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/granarytest"
	"github.com/granary/granary/internal/jsoncall"
	"github.com/granary/granary/internal/jsoncall/testgrains"
)

// run starts two silos, whose calls pass filters.
func run(t *testing.T, fn func(*testing.T, *granarytest.Cluster, *granary.Client), filters ...granary.Filter) {
	granarytest.Run(t, granarytest.Config{Silos: 2, Grains: testgrains.Grains(), Configure: func(c *granary.Config) {
		c.Incoming, c.Logger = filters, slog.New(slog.DiscardHandler)
	}}, func(t *testing.T, c *granarytest.Cluster) { fn(t, c, c.Connect()) })
}

func call(ctx context.Context, from granary.Caller, method, params string) (string, error) {
	out, err := jsoncall.Call(ctx, from, granary.GrainID{Type: "Probe", Key: "k"}, method, []byte(params))
	return string(out), err
}

func TestValuesComeBackAsSent(t *testing.T) {
	run(t, func(t *testing.T, _ *granarytest.Cluster, client *granary.Client) {
		for _, fields := range []string{
			``, `"flag":true,"small":-128`, `"signed":-9007199254740993,"unsigned":18446744073709551615,"quoted":"9007199254740993"`,
			`"float":0.1,"complex":"(1+2i)"`, `"text":"é\u0000\"<b>"`, `"bytes":"AP8=","digest":"AQI=","pair":[1,2]`,
			`"time":"2030-01-31T09:30:00.000000001+05:30","wait":"1m30.5s"`, `"url":"https://example.com/a?b=c","address":"::1"`,
			`"id":"00112233-4455-6677-8899-aabbccddeeff","big":123456789012345678901234567890`, `"raw":{"a":[1e400,null]},"touchy":"calm"`,
			`"ref":"a/b","numbered":"9007199254740993"`, `"ref":"\"\\xff\""`, `"ref":"\"\""`, `"shared":[1,2]`,
			`"byName":{"":null,"a":1},"byNumber":{"-1":false,"9007199254740993":true}`, `"byPoint":[[{"X":1,"Y":2},"a"],[{"X":2,"Y":0},"b"]]`,
			`"children":[{"children":[{}]},{"X":1,"Y":0}]`,
		} {
			want := "{" + fields + "}"
			if got, err := call(t.Context(), client, "Echo", `{"value":`+want+`}`); got != want || err != nil {
				t.Errorf("sent %s, got %s, %v", want, got, err)
			}
		}
	})
}

func TestShapes(t *testing.T) {
	run(t, func(t *testing.T, c *granarytest.Cluster, client *granary.Client) {
		for _, tc := range [][3]string{
			{"Identify", "", `"aw=="`},
			{"Identify", "\uFEFF {}\r\n", `"aw=="`},
			{"Follow", `{"to":"abc"}`, `"YWJj"`},
			{"Sum", `{"start":1}`, `{"total":1,"count":0}`},
			{"Sum", `{"more":[2,3],"factor":2,"st\u0061rt":1}`, `{"total":12,"count":2}`},
			{"Sum", `{"start":1,"factor":null,"more":null}`, `{"total":1,"count":0}`},
			{"Nap", `{"wait":"1s"}`, `null`},
			{"Echo", `{"value":{"time":"2030-01-31 09:30:00z"}}`, `{"time":"2030-01-31T09:30:00Z"}`},
			{"Numbers", `{"finite":true}`, `{"a":[],"b":[0.1,1e+21]}`},
			{"Rename", `{"user":{"Name":"Ada"}}`, `{"Name":"Ada","Tags":[],"Boss":null}`},
		} {
			for _, from := range []granary.Caller{client, c.Silo(0)} {
				if got, err := call(t.Context(), from, tc[0], tc[1]); got != tc[2] || err != nil {
					t.Errorf("%s %s: got %s, %v; want %s", tc[0], tc[1], got, err, tc[2])
				}
			}
		}
	})
}

func TestMistakesNameTheirField(t *testing.T) {
	value := func(fields string) string { return `{"value":{` + fields + `}}` }
	run(t, func(t *testing.T, _ *granarytest.Cluster, client *granary.Client) {
		for _, tc := range []struct{ method, params, field, says string }{
			{"Sum", ``, "/start", "missing"},
			{"Sum", `{"more":[1]}`, "/start", "missing"},
			{"Sum", `{"start":null}`, "/start", "found null"},
			{"Sum", `{"start":"1"}`, "/start", "found a string"},
			{"Sum", `{"start":1.5}`, "/start", "whole number"},
			{"Sum", `{"start":9223372036854775808}`, "/start", "fits int64"},
			{"Sum", `{"start":1,"start":2}`, "/start", "twice"},
			{"Sum", `{"Start":1}`, "/Start", `did you mean "start"`},
			{"Sum", `{"begin":1}`, "/begin", "start, factor, more"},
			{"Sum", `{"start":1,"more":[1,{}]}`, "/more/1", "found an object"},
			{"Sum", `{"start":1,"more":[1,`, "/more", "ends too early"},
			{"Sum", `{"start":x}`, "/start", "malformed"},
			{"Sum", `{"start":1,}`, "", "malformed"},
			{"Sum", `{"start":1]`, "", "malformed"},
			{"Sum", `{"start":1} {}`, "", "more follows"},
			{"Sum", `[1]`, "", "want an object"},
			{"Sum", `null`, "", "want an object"},
			{"Sum", "\xff\xfe{\x00}\x00", "", "UTF-16"},
			{"Rename", `{"user":{"Password":"x"}}`, "/user/Password", "choose from Name, Tags, Boss"},
			{"Rename", `{"user":{"Session":"x"}}`, "/user/Session", "no such field"},
			{"Echo", value(`"small":128`), "/value/small", "fits int8"},
			{"Echo", value(`"unsigned":-1`), "/value/unsigned", "fits uint64"},
			{"Echo", value(`"float":1e39`), "/value/float", "fits float32"},
			{"Echo", value("\"text\":\"\xff\""), "/value/text", "UTF-8"},
			{"Echo", value(`"bytes":"!"`), "/value/bytes", "base64"},
			{"Echo", value(`"digest":"AQ=="`), "/value/digest", "length"},
			{"Echo", value(`"pair":[1]`), "/value/pair", "found 1 items, want 2"},
			{"Echo", value(`"pair":[1,2,3]`), "/value/pair", "found 3 items, want 2"},
			{"Echo", value(`"time":"2030-01-31"`), "/value/time", "a time such as"},
			{"Echo", value(`"wait":5`), "/value/wait", "a duration such as"},
			{"Echo", value(`"address":"x"`), "/value/address", "ParseAddr"},
			{"Echo", value(`"touchy":1`), "/value/touchy", "cannot unmarshal"},
			{"Echo", value(`"numbered":"07"`), "/value/numbered", "plain decimal"},
			{"Echo", value(`"byNumber":{"1":true,"01":true}`), "/value/byNumber/01", "twice"},
			{"Echo", value(`"byPoint":[{}]`), "/value/byPoint/0", "pair"},
			{"Echo", value(`"blocks":[` + strings.Repeat("{},", 100) + `{}]`), "/value/blocks/63", "limit of 64 MiB"},
			{"Echo", value(strings.Repeat(`"children":[{`, 600)), "/value" + strings.Repeat("/children/0", 499) + "/children", "limit of 1000"},
			{"sum", ``, "", "did you mean Sum?"},
			{"granary:remind", ``, "", "has no method"},
		} {
			_, err := call(t.Context(), client, tc.method, tc.params)
			mistake, ok := errors.AsType[*jsoncall.InputError](err)
			if !ok || mistake.Field != tc.field || !strings.Contains(mistake.Message, tc.says) || !errors.Is(err, granary.ErrNotRun) {
				t.Errorf("%s %.80s: got %#v, want %q at %.80q", tc.method, tc.params, err, tc.says, tc.field)
			}
		}
	})
}

func TestFailures(t *testing.T) {
	run(t, func(t *testing.T, _ *granarytest.Cluster, client *granary.Client) {
		for _, tc := range []struct {
			method, params, says string
			is                   error
		}{
			{"Fail", `{"how":"politely"}`, "politely: refused", testgrains.ErrRefused},
			{"Fail", `{"how":"panic"}`, "panic", granary.ErrUnknownOutcome},
			{"Numbers", `{"finite":false}`, "field /a~1b/1: JSON has no number for NaN", granary.ErrUnknownOutcome},
			{"Echo", `{"value":{"touchy":"read"}}`, "/value/touchy: its unmarshaler panicked", granary.ErrNotRun},
			{"Echo", `{"value":{"touchy":"write"}}`, "/touchy: its marshaler panicked", granary.ErrUnknownOutcome},
		} {
			if _, err := call(t.Context(), client, tc.method, tc.params); !errors.Is(err, tc.is) || !strings.Contains(err.Error(), tc.says) {
				t.Errorf("%s %s: got %v, want %v and %q", tc.method, tc.params, err, tc.is, tc.says)
			}
		}
		for grain, says := range map[granary.GrainID]string{
			{Type: " probe"}:                                 "did you mean Probe?",
			{Type: "Numbered", Key: "007"}:                   "plain decimal",
			{Type: "Probe", Key: strings.Repeat("k", 1<<17)}: "the limit is 1024",
		} {
			if _, err := jsoncall.Call(t.Context(), client, grain, "Identify", nil); !errors.Is(err, granary.ErrNotRun) || !strings.Contains(err.Error(), says) {
				t.Errorf("%v: got %v, want %q", grain, err, says)
			}
		}
	})
}

func TestTimeoutAndOneWayDirectives(t *testing.T) {
	run(t, func(t *testing.T, _ *granarytest.Cluster, client *granary.Client) {
		start := time.Now() // virtual
		if _, err := call(t.Context(), client, "Hurry", ""); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) > 3*time.Second {
			t.Errorf("Hurry: got %v after %v", err, time.Since(start))
		}
		start = time.Now()
		if got, err := call(t.Context(), client, "Note", `{"wait":"10s"}`); got != "null" || err != nil || time.Since(start) > time.Second {
			t.Errorf("Note: got %s, %v after %v", got, err, time.Since(start))
		}
		if got, err := call(t.Context(), client, "Count", ""); got != "2" {
			t.Errorf("Count after Note: got %s, %v", got, err)
		}
	})
}

func TestOnlyIdempotentCallsAreRepeated(t *testing.T) {
	for method, want := range map[string]error{"Doze": nil, "Nap": granary.ErrUnknownOutcome} {
		run(t, func(t *testing.T, c *granarytest.Cluster, client *granary.Client) {
			ended := make(chan error)
			go func() {
				_, err := call(granary.PlaceOn(t.Context(), c.Silo(0).ID()), client, method, `{"wait":"5s"}`)
				ended <- err
			}()
			time.Sleep(time.Second)
			c.Kill(c.Silo(0))
			if err := <-ended; !errors.Is(err, want) {
				t.Errorf("%s: got %v, want %v", method, err, want)
			}
		})
	}
}

func TestADeadSiloIsPassedOver(t *testing.T) {
	for dead := range 2 {
		run(t, func(t *testing.T, c *granarytest.Cluster, client *granary.Client) {
			c.Kill(c.Silo(dead))
			if got, err := call(t.Context(), client, "Count", ""); got != "1" {
				t.Errorf("without silo %d: got %s, %v", dead, got, err)
			}
		})
	}
}

func TestIncomingFiltersSeeTheRealCall(t *testing.T) {
	run(t, func(t *testing.T, _ *granarytest.Cluster, client *granary.Client) {
		if _, err := call(t.Context(), client, "Sum", `{"start":7}`); !errors.Is(err, testgrains.ErrRefused) {
			t.Errorf("got %v, want the filter's refusal", err)
		}
		if _, err := call(granary.WithMetadata(t.Context(), "user", "ada"), client, "Sum", `{"start":7}`); err != nil {
			t.Error(err)
		}
	}, func(ctx context.Context, call granary.Call, next func(context.Context) error) error {
		if start, _ := granary.Arg[int64](call, "start"); call.Method != "Sum" || start != 7 || granary.Metadata(ctx, "user") != "ada" {
			return testgrains.ErrRefused
		}
		return next(ctx)
	})
}
