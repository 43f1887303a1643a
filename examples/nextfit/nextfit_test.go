package main

import (
	"testing"

	"github.com/allocsim/allocsim/policies/policytest"
)

func TestConformance(t *testing.T) { policytest.Run(t, "next-fit") }
