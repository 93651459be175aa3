#include "node/requests.h"

#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/clock.h"
#include "node/names.h"
#include "node/socket.h"

namespace verbena::node {
namespace {

constexpr std::size_t longest_request = 16384;

Result<std::string> contents_of(const Fd& file) {
  std::string text(std::max<off_t>(lseek(file.get(), 0, SEEK_END), 0), '\0');
  if (std::cmp_not_equal(pread(file.get(), text.data(), text.size(), 0), text.size()))
    return fail(EPROTO, "its answer cannot be read");
  return text;
}

Result<std::string> await_answer(const Fd& socket, Time deadline) {
  pollfd readable{.fd = socket.get(), .events = POLLIN};
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - now());
  if (poll(&readable, 1, std::max<int>(left.count(), 0)) <= 0)
    return fail(ETIMEDOUT, "it does not answer; is it stopped?");
  std::array<std::uint8_t, 1> error_number;
  std::string text = TRY(contents_of(TRY(receive_message(socket.get(), error_number)).descriptor));
  if (error_number[0] != 0) return fail(error_number[0], "{}", text);
  return text;
}

}  // namespace

Result<std::vector<Answer>> ask(std::string_view node, const Request& request, pid_t process,
                                Duration patience) {
  TRY(check_node_name(node));
  std::vector<std::uint8_t> message;
  for (const std::string& word : request)
    message.insert(message.end(), word.c_str(), word.c_str() + word.size() + 1);
  if (message.size() > longest_request)
    return fail(E2BIG, "a request may have up to {} bytes", longest_request);

  std::vector<Fd> sockets;
  for (const std::string& name : Names{node}.controls_in_use()) {
    Result<Fd> socket = connect_to(name);
    if (!socket && socket.error().code == EMFILE) return Failure{socket.error()};
    if (!socket || (process != 0 && peer_process(socket->get()) != process)) continue;
    if (send_message(socket->get(), message)) sockets.push_back(std::move(*socket));
  }
  std::ranges::sort(sockets, {}, [](const Fd& socket) { return peer_process(socket.get()); });

  const Time deadline = now() + patience;
  std::vector<Answer> answers;
  for (Fd& socket : sockets) {
    Answer answer{peer_process(socket.get()), await_answer(socket, deadline)};
    socket = {};
    const bool ended = !answer.text && answer.text.error().code == EPIPE;
    if (!ended) answers.push_back(std::move(answer));
  }
  return answers;
}

Result<Request> receive_request(int socket) {
  std::vector<std::uint8_t> message(longest_request);
  message.resize(TRY(receive_message(socket, message)).size);
  if (pollfd hung_up{.fd = socket}; poll(&hung_up, 1, 0) > 0) return fail(EPIPE);
  if (message.back() != 0) return fail(EPROTO);
  Request request;
  for (auto word = message.begin(); word != message.end(); word += request.back().size() + 1)
    request.emplace_back(word, std::find(word, message.end(), 0));
  return request;
}

Result<> send_answer(int socket, const Result<std::string>& answer) {
  const std::string& text = answer ? *answer : answer.error().why;
  const Fd file = TRY(Fd::from(memfd_create("verbena answer", MFD_CLOEXEC), "memfd_create"));
  if (std::cmp_not_equal(write(file.get(), text.data(), text.size()), text.size()))
    return fail_errno("writing an answer");
  const auto error_number = static_cast<std::uint8_t>(answer ? 0 : answer.error().code);
  return send_message(socket, bytes_of(error_number), file.get());
}

}  // namespace verbena::node
