import { refused, token } from "./api/client";
import { useTitle } from "./lib/hooks";
import { useStore } from "./lib/store";
import { Problem } from "./ui/States";

export function SignIn() {
  useTitle("Sign in");
  const wasRefused = useStore(refused);
  const signIn = (event: Event) => {
    event.preventDefault();
    refused.set(false);
    token.set(String(new FormData(event.currentTarget as HTMLFormElement).get("token")).trim());
  };
  return (
    <main class="sign-in">
      <form class="card stack" onSubmit={signIn}>
        <img src="icon.svg" alt="" width={36} height={36} />
        <h1>Sign in to Muster</h1>
        <p class="muted">
          Open the link that <code>muster up</code> printed, or paste a token: <code>MUSTER_TOKEN</code>, or the file{" "}
          <code>.muster/token</code>.
        </p>
        <label>
          Token
          <input name="token" type="password" autocomplete="current-password" required pattern="[ -~]+" autofocus />
        </label>
        {wasRefused && <Problem error={new Error("The coordinator did not accept that token.")} />}
        <button class="primary">Sign in</button>
      </form>
    </main>
  );
}
