package ops

import (
	"context"

	"github.com/granary/granary/internal/inspect"
)

// Audit has each silo compare its activations and its part of the directory with
// the others'. It is safe on a busy cluster; see [inspect.Service.Audit].
func (a *API) Audit(ctx context.Context) (Audit, error) {
	view, _, err := a.view(ctx)
	if err != nil {
		return Audit{}, err
	}
	answers, unanswered, err := askAll(ctx, a, hosts(view, ""), inspect.AskAudit, noArguments, unlimited)
	if err != nil {
		return Audit{}, err
	}
	after, _, err := a.view(ctx)
	if err != nil {
		return Audit{}, err
	}
	audit := Audit{Silos: len(answers), Findings: []Finding{}, ViewChanged: after.Number != view.Number, Unanswered: unanswered}
	for _, s := range answers {
		audit.Activations += s.answer.Activations
		audit.Entries += s.answer.Entries
		for _, f := range s.answer.Findings {
			audit.Findings = append(audit.Findings, Finding{f.Grain.Type, Key(f.Grain.Key), s.silo, f.Problem})
		}
	}
	return audit, nil
}
