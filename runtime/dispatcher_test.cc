#include "runtime/dispatcher.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>
#include <stdexcept>

namespace modelc {
namespace {

std::shared_ptr<HostEvent> Submit(Dispatcher& dispatcher, Task task) {
  auto done = std::make_shared<HostEvent>();
  EXPECT_EQ(dispatcher.Submit(std::move(task), done), absl::OkStatus());
  return done;
}

TEST(DispatcherTest, TasksRunInOrderAfterTheCallReturns) {
  std::promise<void> gate;
  std::vector<int> order;
  {
    Dispatcher dispatcher;
    const auto first = Submit(dispatcher, [&] {
      gate.get_future().wait();
      return absl::OkStatus();
    });
    for (int i = 0; i < 3; ++i) {
      Submit(dispatcher, [&, i] {
        order.push_back(i);
        return absl::OkStatus();
      });
    }
    first->OnReady([&](const absl::Status&) { order.push_back(-1); });
    EXPECT_FALSE(first->IsReady());
    gate.set_value();
  }
  EXPECT_THAT(order, testing::ElementsAre(-1, 0, 1, 2));
}

TEST(DispatcherTest, AnExceptionBecomesTheOutcome) {
  Dispatcher dispatcher;
  const auto thrown = Submit(dispatcher, []() -> absl::Status { throw std::range_error("no"); });
  const auto starved = Submit(dispatcher, []() -> absl::Status { throw std::bad_alloc(); });
  EXPECT_EQ(thrown->Wait(), absl::InternalError("no"));
  EXPECT_TRUE(absl::IsResourceExhausted(starved->Wait()));
  absl::Status seen;
  thrown->OnReady([&](const absl::Status& outcome) { seen = outcome; });
  EXPECT_EQ(seen, absl::InternalError("no"));
}

TEST(DispatcherTest, WhatATaskHoldsIsFreeWhenItsEventIsReady) {
  Dispatcher dispatcher;
  auto held = std::make_shared<int>();
  const std::weak_ptr<int> watcher = held;
  const auto done = Submit(dispatcher, [held = std::move(held)] { return absl::OkStatus(); });
  EXPECT_EQ(done->Wait(), absl::OkStatus());
  EXPECT_TRUE(watcher.expired());
}

}  // namespace
}  // namespace modelc
