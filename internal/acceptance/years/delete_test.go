package years

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/collections"
	"github.com/granary/granary/internal/erase"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/simcluster"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
)

type Profile struct {
	Email string
	Tags  []string
}

var (
	byEmail = granary.NewIndex[UserRef]("profile", "email", func(p *Profile) string { return p.Email }, granary.Unique())
	byTag   = granary.NewMultiIndex[UserRef]("profile", "tag", func(p *Profile) []string { return p.Tags })
)

//granary:grain
type User interface {
	// Do runs one of the actions, by name.
	Do(ctx context.Context, action string) error
	//granary:oneway
	Send(ctx context.Context, action string) error
	Email(ctx context.Context) (string, error)
}

type user struct {
	g       *granary.Grain
	profile *granary.State[Profile]
	note    *granary.State[string]
	// email is a copy that OnDeactivate flushes, as a cache would be.
	email string
}

var actions = map[string]func(context.Context, *user) error{
	"join": func(ctx context.Context, u *user) error {
		u.email = u.g.ID().Key + "@example.com"
		u.profile.Value, u.note.Value = Profile{u.email, []string{"shared", strings.Repeat("long", 500)}}, "note"
		return errors.Join(u.profile.Write(ctx), u.note.Write(ctx), u.g.SetReminder(ctx, "hourly", granary.Schedule{Every: time.Hour}))
	},
	"expire": func(ctx context.Context, u *user) error {
		return u.g.SetReminder(ctx, "expire", granary.Schedule{Every: time.Minute})
	},
	"sleep": func(ctx context.Context, _ *user) error { return granary.Sleep(ctx, time.Second) },
	"sleep and write": func(ctx context.Context, u *user) error {
		if err := granary.Sleep(ctx, time.Second); err != nil {
			return err
		}
		u.profile.Value.Email = u.email
		return u.profile.Write(ctx)
	},
	"delete": func(ctx context.Context, u *user) error {
		if err := u.g.Delete(ctx); err != nil {
			return err
		}
		if u.profile.Exists() || u.profile.Value.Email != "nobody" {
			return fmt.Errorf("the state is still %v", u.profile.Value)
		}
		return nil
	},
	"delete in Update": func(ctx context.Context, u *user) error {
		return u.profile.Update(ctx, func(*Profile) error { return u.g.Delete(ctx) })
	},
	"delete in Await": func(ctx context.Context, u *user) error { return granary.Await(ctx, u.g.Delete) },
}

// users hosts a build that has the state "note" only if asked.
func users(withNote bool, options ...granary.HostOption) granary.GrainType {
	return HostUser(func(g *granary.Grain, _ string) User {
		u := &user{g: g, profile: granary.NewState[Profile](g, "profile")}
		if u.profile.Value.Email = "nobody"; withNote {
			u.note = granary.NewState[string](g, "note")
		}
		return u
	}, append(options, byEmail, byTag)...)
}

func (u *user) Do(ctx context.Context, action string) error   { return actions[action](ctx, u) }
func (u *user) Send(ctx context.Context, action string) error { return u.Do(ctx, action) }
func (u *user) Email(context.Context) (string, error) {
	return u.email + "|" + u.profile.Value.Email, nil
}

func (u *user) OnDeactivate(ctx context.Context, _ granary.Reason) error {
	if u.email == "" {
		return nil
	}
	u.profile.Value.Email = u.email
	return u.profile.Write(ctx)
}

func (u *user) OnReminder(ctx context.Context, tick granary.Tick) error {
	if tick.Name == "expire" {
		return u.g.Delete(ctx)
	}
	return nil
}

// A witnessed store counts the commits that delete anything of a grain.
type witnessed struct {
	store.Store
	deletions atomic.Int32
	// before, if set, runs once before such a commit.
	before atomic.Pointer[func()]
}

type witnessedTable struct {
	store.Table
	*witnessed
}

func (w *witnessed) Data() store.Table { return witnessedTable{w.Store.Data(), w} }

func (w witnessedTable) Commit(ctx context.Context, g store.Group) ([]bool, error) {
	for _, batch := range g.Batches {
		if batch[0].Kind == store.Delete && !strings.HasPrefix(batch[0].Key, keyspace.Fences.Prefix("default")) {
			if before := w.before.Swap(nil); before != nil {
				(*before)()
			}
			w.deletions.Add(1)
		}
	}
	return w.Table.Commit(ctx, g)
}

// A scene has the user "a" to delete, beside neighbours whose keys are close.
type scene struct {
	*simcluster.Cluster
	t      *testing.T
	store  *witnessed
	others map[string]string
}

var a = granary.GrainID{Type: "User", Key: "a"}

func stage(t *testing.T, host granary.GrainType, fn func(*testing.T, *scene)) {
	t.Helper()
	w := &witnessed{Store: memory.New()}
	simcluster.Run(t, simcluster.Config{Grains: []granary.GrainType{host}, Store: w, CopyLocally: true}, func(t *testing.T, c *simcluster.Cluster) {
		s := &scene{Cluster: c, t: t, store: w}
		for _, key := range []string{"", "aa", "b"} {
			must(t, GetUser(c.Silo(0), key).Do(t.Context(), "join"))
			c.Silo(0).Discard(granary.GrainID{Type: "User", Key: key}) // so that it flushes nothing later
		}
		s.others = s.records()
		must(t, GetUser(c.Silo(0), "a").Do(t.Context(), "join"))
		fn(t, s)
	})
}

func (s *scene) records() map[string]string {
	return stored(s.t, s.store, keyspace.States, keyspace.Indexes, keyspace.Reminders, keyspace.Timetable)
}

// gone checks that all of "a" is, and nothing else, and that the grain knows.
func (s *scene) gone(from granary.Caller) {
	s.t.Helper()
	if got, err := GetUser(from, "a").Email(s.t.Context()); got != "|nobody" || err != nil {
		s.t.Fatalf("the next call got %q, %v", got, err)
	}
	if got := s.records(); !maps.Equal(got, s.others) {
		s.t.Fatalf("%d records are left, and the neighbours had %d", len(got), len(s.others))
	}
}

func (s *scene) delete(from granary.Caller, want bool) {
	s.t.Helper()
	if found, err := granary.Delete(s.t.Context(), from, a); found != want || err != nil {
		s.t.Fatalf("Delete returned %v, %v", found, err)
	}
}

// rewrite changes the record of a's profile behind the cluster's back.
func (s *scene) rewrite(change func([]byte)) {
	found, err := s.store.Store.Data().Get(s.t.Context(), keyspace.States.Prefix("default")+"\x04User\x00\x01aprofile")
	must(s.t, err)
	change(found[0].Value)
	_, err = store.Apply(s.t.Context(), s.store.Store.Data(), store.Op{Kind: store.Put, Key: found[0].Key, If: store.Any, Value: found[0].Value, Version: store.NewVersion()})
	must(s.t, err)
}

func TestDeleteTakesEverythingInOneCommit(t *testing.T) {
	stage(t, users(true), func(t *testing.T, s *scene) {
		silo := replace(s.Cluster, s.Silo(0), users(false))
		must(t, GetUser(silo, "a").Do(t.Context(), "delete"))
		if s.gone(silo); s.store.deletions.Load() != 1 {
			t.Fatalf("it took %d commits", s.store.deletions.Load())
		}
	})
}

func TestDeletedActivationBringsNothingBack(t *testing.T) {
	stage(t, users(true, granary.Reentrant()), func(t *testing.T, s *scene) {
		u := GetUser(s.Silo(0), "a")
		var late error
		var wg sync.WaitGroup
		wg.Go(func() { late = u.Do(t.Context(), "sleep and write") })
		time.Sleep(time.Millisecond)
		must(t, u.Do(t.Context(), "delete"))
		wg.Wait()
		mustSay(t, late, "User/a", "was deleted")
		s.gone(s.Silo(0))
		must(t, u.Do(t.Context(), "join"))
	})
}

func TestDeleteByReminder(t *testing.T) {
	stage(t, users(true), func(t *testing.T, s *scene) {
		must(t, GetUser(s.Silo(0), "a").Do(t.Context(), "expire"))
		time.Sleep(2 * time.Minute)
		s.gone(s.Silo(0))

		must(t, GetUser(s.Silo(0), "a").Do(t.Context(), "expire")) // and no state
		s.delete(s.Silo(0), true)
		s.gone(s.Silo(0))
	})
}

func TestDeleteFromOutsideWaitsItsTurn(t *testing.T) {
	stage(t, users(true), func(t *testing.T, s *scene) {
		caller := s.Add([]granary.GrainType{}...)
		must(t, GetUser(caller, "a").Send(t.Context(), "sleep"))
		must(t, GetUser(caller, "a").Send(t.Context(), "join"))
		s.delete(caller, true)
		s.gone(caller)
		s.delete(caller, false)
		synctest.Wait() // until the activation has ended
		must(t, s.Audit())
	})
}

func TestDeleteOfAGrainThatCannotActivate(t *testing.T) {
	for name, spoil := range map[string]func(*scene) granary.GrainType{
		"damaged": func(s *scene) granary.GrainType {
			s.rewrite(func(record []byte) { record[20] ^= 1 })
			return users(true)
		},
		"retyped": func(*scene) granary.GrainType {
			return users(true, granary.Upgrade("note", 1, func(int) (string, error) { return "", nil }))
		},
	} {
		t.Run(name, func(t *testing.T) {
			stage(t, users(true), func(t *testing.T, s *scene) {
				s.Stop(s.Silo(0))
				host, caller := s.Add(spoil(s)), s.Add([]granary.GrainType{}...)
				for range 10 { // far into its back-off
					mustSay(t, GetUser(host, "a").Do(t.Context(), "delete"), "failed to activate")
				}
				var wg sync.WaitGroup
				var found atomic.Int32
				for _, from := range []*granary.Silo{host, caller, caller} {
					wg.Go(func() {
						if ok, err := granary.Delete(t.Context(), from, a); err != nil {
							t.Error(err)
						} else if ok {
							found.Add(1)
						}
					})
				}
				wg.Wait()
				if s.gone(caller); found.Load() != 1 || s.store.deletions.Load() != 1 {
					t.Fatalf("%d found it, in %d commits", found.Load(), s.store.deletions.Load())
				}
				must(t, s.Audit())
			})
		})
	}
}

func TestDeleteOutlastsARewrite(t *testing.T) {
	stage(t, users(true), func(_ *testing.T, s *scene) {
		s.store.before.Store(new(func() { s.rewrite(func([]byte) {}) })) // as a filler would
		s.delete(s.Silo(0), true)
		s.gone(s.Silo(0))
	})
}

func TestDeleteIsFenced(t *testing.T) {
	stage(t, users(true), func(t *testing.T, s *scene) {
		before := s.records()
		s.store.before.Store(new(func() {
			fence := keyspace.Fences.Prefix("default") + s.Silo(0).ID().String()
			if _, err := store.Apply(t.Context(), s.store.Store.Data(), store.Op{Kind: store.Delete, Key: fence, If: store.Any}); err != nil {
				t.Error(err)
			}
		}))
		_, err := granary.Delete(t.Context(), s.Silo(0), a)
		if mustSay(t, err, "evicted"); !errors.Is(err, granary.ErrUnknownOutcome) || !maps.Equal(before, s.records()) {
			t.Fatalf("got %v, with %d of %d records", err, len(s.records()), len(before))
		}
	})
}

func TestDeleteWithoutASilo(t *testing.T) {
	stage(t, users(true), func(t *testing.T, s *scene) {
		s.Stop(s.Silo(0))
		s.rewrite(func(record []byte) { record[20] ^= 1 })
		for _, want := range []bool{true, false} {
			if found, err := erase.Unhosted(t.Context(), s.store.Data(), "default", a); found != want || err != nil {
				t.Fatalf("got %v, %v", found, err)
			}
		}
		s.gone(s.Add())
	})
}

func TestDeleteRefusals(t *testing.T) {
	stage(t, users(true), func(t *testing.T, s *scene) {
		ctx := t.Context()
		silo := s.Add(append(collections.Grains(), build[Cents](granary.StatelessWorker(1)))...)
		untouched(t, s.Cluster, func() {
			mustSay(t, GetUser(silo, "a").Do(ctx, "delete in Update"), "inside an Update")
			mustSay(t, GetUser(silo, "a").Do(ctx, "delete in Await"), "turn")
			for say, id := range map[string]granary.GrainID{
				"no silo hosts": {Type: "user", Key: "a"},
				"name is empty": {},
				"limit":         {Type: "User", Key: strings.Repeat("k", 2000)},
				"its Clear":     {Type: "granary:List", Key: "a"},
				"stateless":     {Type: "Purse", Key: "a"},
			} {
				_, err := granary.Delete(ctx, silo, id)
				if mustSay(t, err, say); !errors.Is(err, granary.ErrNotRun) {
					t.Errorf("%v is not ErrNotRun", err)
				}
			}
			_, err := granary.Delete(ctx, nil, a)
			mustSay(t, err, "caller is nil")
		})
	})
}

// A sleeper takes its time to activate, if it has state, and heeds no context.
type sleeper struct {
	*user
	wake <-chan struct{}
}

func (s sleeper) OnActivate(ctx context.Context) error {
	if !s.profile.Exists() {
		return nil
	}
	<-s.wake
	return s.profile.Write(ctx)
}

func TestDeleteOfAGrainThatHangsInOnActivate(t *testing.T) {
	for _, headStart := range []time.Duration{0, 5 * time.Second, 40 * time.Second} {
		stage(t, users(true), func(t *testing.T, s *scene) {
			s.Stop(s.Silo(0))
			wake := make(chan struct{})
			host := s.Add(HostUser(func(g *granary.Grain, _ string) User {
				u := &user{g: g, profile: granary.NewState[Profile](g, "profile")}
				u.profile.Value.Email = "nobody"
				return sleeper{u, wake}
			}, byEmail, byTag))
			if headStart > 0 {
				must(t, GetUser(host, "a").Send(t.Context(), "sleep"))
				time.Sleep(headStart)
			}
			found, err := granary.Delete(t.Context(), s.Add([]granary.GrainType{}...), a)
			close(wake) // too late to write anything back
			if synctest.Wait(); !found || err != nil {
				t.Fatalf("after %v, Delete returned %v, %v", headStart, found, err)
			}
			s.gone(host)
			must(t, s.Audit())
		})
	}
}
