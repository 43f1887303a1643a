package tune

import (
	"errors"
	"strings"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/policies/api"
)

// Axes returns the options of a variation of the policy. Those that cannot vary have an Obstacle.
func (s Search) Axes(spec policies.Spec) []options.Axis {
	axes := options.Axes(spec.Options())
	for i, axis := range axes {
		switch {
		case s.Policy.Given(axis.Key):
			axes[i].Obstacle = "given in the SPEC"
		case axis.Obstacle != "":
		case s.Deployable && axis.ModelOnly:
			axes[i].Obstacle = "the real allocator cannot be set to it"
		case !spec.Given(axis.Key): // else the search has changed it already
			axes[i].Obstacle = refusal(spec, axis)
		}
	}
	return axes
}

// Searchable returns those of Axes that may vary.
func (s Search) Searchable(spec policies.Spec) []options.Axis {
	return study.Filter(s.Axes(spec), func(axis options.Axis) bool { return axis.Obstacle == "" })
}

// refusal says why no other value of an option goes with the rest of a SPEC, or is empty if one does.
func refusal(spec policies.Spec, axis options.Axis) string {
	reason := "its bounds allow no other value"
	for _, value := range axis.Others() {
		_, err := with(spec, api.Setting{Key: axis.Key, Value: value})
		if err == nil {
			return ""
		}
		if cause, ok := errors.AsType[*options.Error](err); ok {
			err = cause
		}
		reason = strings.TrimPrefix(err.Error(), "option "+axis.Key+" ")
	}
	return reason
}

// with keeps a policy in its class. Otherwise the best setting of most would be to compact, which
// the summary does not count as a win, and which says nothing of their own options.
func with(spec policies.Spec, settings ...api.Setting) (policies.Spec, error) {
	varied, err := spec.With(settings...)
	switch before, after := spec.Traits(), varied.Traits(); {
	case after.MovesData && !before.MovesData:
		err = errors.New("would move live blocks; to allow that, give it in the SPEC")
	case after.NeedsFuture && !before.NeedsFuture:
		err = errors.New("would need the future; to allow that, give it in the SPEC")
	}
	return varied, err
}
