// Command simulate-live replays allocation traces against allocator policies on a real GPU.
// "simulate-live help" lists its commands.
package main

import (
	"github.com/allocsim/allocsim/cli"
	"github.com/allocsim/allocsim/live"
)

func main() { cli.MainLive(live.Replay) }
