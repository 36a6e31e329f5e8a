package reminder

import (
	"testing"
	"time"
)

func mustParse(t *testing.T, expression, instant string) (calendar, time.Time) {
	t.Helper()
	c, err := parseCron(expression)
	if err != nil {
		t.Fatal(err)
	}
	at, err := time.Parse(time.RFC3339, instant)
	if err != nil {
		t.Fatal(err)
	}
	return c, at
}

func TestNext(t *testing.T) {
	for _, c := range []struct {
		cron, after string
		want        []string
	}{
		{"TZ=America/New_York 30 2 * * *", "2027-03-13T12:00:00Z", []string{"03-14 03:00 -04:00", "03-15 02:30 -04:00"}},
		{"TZ=America/New_York 30 2 * * *", "2027-03-14T06:59:59Z", []string{"03-14 03:00 -04:00"}},
		{"TZ=America/New_York 0,30 2,3 * * *", "2027-03-13T12:00:00Z", []string{"03-14 03:00 -04:00", "03-14 03:30 -04:00", "03-15 02:00 -04:00"}},
		{"TZ=America/New_York 30 * * * *", "2027-03-14T06:00:00Z", []string{"03-14 01:30 -05:00", "03-14 03:30 -04:00"}},
		{"TZ=America/New_York 30 1 * * *", "2027-11-06T12:00:00Z", []string{"11-07 01:30 -04:00", "11-08 01:30 -05:00"}},
		{"TZ=America/New_York 30 1 * * *", "2027-11-07T06:10:00Z", []string{"11-08 01:30 -05:00"}},
		{"TZ=America/New_York 0 2 * * *", "2027-11-06T12:00:00Z", []string{"11-07 02:00 -05:00"}},
		{"TZ=America/New_York 30 * * * *", "2027-11-07T05:00:00Z", []string{"11-07 01:30 -04:00", "11-07 01:30 -05:00", "11-07 02:30 -05:00"}},
		{"cron_tz=America/Santiago @DAILY", "2022-09-10T12:00:00Z", []string{"09-11 01:00 -03:00", "09-12 00:00 -03:00"}},
		{"TZ=Australia/Lord_Howe 45 1 * * *", "2027-04-03T00:00:00Z", []string{"04-04 01:45 +11:00", "04-05 01:45 +10:30"}},
		{"TZ=Europe/Lisbon 0 12 * * *", "2040-12-30T13:00:00Z", []string{"12-31 12:00 +00:00", "01-01 12:00 +00:00"}},
		{"TZ=Europe/Lisbon 0 0 29 Feb *", "2041-01-01T00:00:00Z", []string{"02-29 00:00 +00:00"}},
	} {
		calendar, at := mustParse(t, c.cron, c.after)
		for _, want := range c.want {
			if at = calendar.next(at); at.In(calendar.zone).Format("01-02 15:04 -07:00") != want {
				t.Errorf("%s after %s: got %v, want %s", c.cron, c.after, at.In(calendar.zone), want)
			}
		}
	}
}

func TestCountAgreesWithStepping(t *testing.T) {
	for zone, change := range map[string]string{
		"America/New_York": "2027-03-14T07:00:00Z", "Europe/Berlin": "2027-10-31T01:00:00Z",
		"Australia/Lord_Howe": "2027-04-03T15:00:00Z", "Asia/Kathmandu": "2027-01-01T00:00:00Z",
	} {
		for _, fields := range []string{"*/20 * * * * *", "*/7 1-3 * * *", "30 2 * * *", "0 0,40 2 * * *", "@hourly"} {
			c, at := mustParse(t, "TZ="+zone+" "+fields, change)
			for before := time.Duration(0); before < 3*time.Hour; before += 1234 * time.Second {
				after, until := at.Add(-before), at.Add(before/2+time.Hour)
				want, wantNext := 0, c.next(after)
				for ; !wantNext.After(until); wantNext = c.next(wantNext) {
					want++
				}
				if got, next := c.count(after, until); got != want || !next.Equal(wantNext) {
					t.Errorf("%s in %s from %v to %v: got %d and %v, want %d and %v", fields, zone, after, until, got, next, want, wantNext)
				}
			}
		}
	}
}

func TestCountOfAYearOfSeconds(t *testing.T) {
	c, at := mustParse(t, "TZ=Europe/Berlin * * * * * *", "2027-01-01T00:00:00Z")
	if n, _ := c.count(at, at.AddDate(1, 0, 0)); n != 365*24*3600 {
		t.Errorf("got %d", n)
	}
}
