// Command nextfit is the simulate command line with one more policy, next-fit. It is a module of
// its own, to show that a policy needs no change to allocsim.
package main

import "github.com/allocsim/allocsim/cli"

func main() { cli.Main() }
