// The token lives in this tab's session storage: not in a cookie, which other
// ports would receive, and not in the address, which gets copied and shared.

const slot = 'granary-token';
const tabs = new BroadcastChannel(slot); // reaches this origin only

export const token = () => sessionStorage.getItem(slot);

// setToken takes a token, or a whole address that holds one.
export function setToken(typed) {
  const inAddress = typed.match(/#(token=\S*)/);
  sessionStorage.setItem(slot, inAddress ? new URLSearchParams(inAddress[1]).get('token') : typed.trim());
}

// takeTokenFromAddress moves the token out of the address bar and the tab's history.
export function takeTokenFromAddress() {
  if (!location.hash.startsWith('#token=')) return;
  setToken(location.hash);
  history.replaceState(null, '', '#/');
}

// shareToken lets a link that is opened in a new tab get the token from the others.
export function shareToken(received) {
  tabs.onmessage = ({ data }) => {
    if (!data && token()) tabs.postMessage(token());
    if (data && !token()) {
      setToken(data);
      received();
    }
  };
  if (!token()) tabs.postMessage(null);
}
