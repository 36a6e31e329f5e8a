package scheduler

// Over reports whether the request has ended, or nobody wants it any more. Unlike Err,
// it may be called before admission.
func (r *Request) Over(now Instant) bool { return r.expired(now) != nil }
