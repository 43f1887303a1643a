package policies_test

import (
	"testing"

	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/policies/policytest"
)

func TestEveryPolicyConforms(t *testing.T) {
	for _, info := range policies.List() {
		policytest.Run(t, info.Name)
	}
}

func TestEveryDefragmenterConforms(t *testing.T) {
	for _, info := range policies.Defragmenters() {
		policytest.RunDefragmenter(t, info.Name)
	}
}
